"""The submit commands by subject: their declarations, and the rules that relate them."""
