"""Plans, and the compiler that makes tasks of them."""
