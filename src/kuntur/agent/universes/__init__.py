"""The java and vm universes, whose jobs need another program to run them."""
