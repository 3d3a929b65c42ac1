"""What the processes say to each other, and the vocabulary that they share."""
