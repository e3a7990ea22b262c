"""Which records a service has, how they relate, and which ones each call names or makes."""
