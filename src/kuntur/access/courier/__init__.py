"""The courier does all of one user's file work on the submit side, as that user."""
