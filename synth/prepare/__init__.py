"""How the recorded episodes relate to one another, and the training traces that follow from that."""
