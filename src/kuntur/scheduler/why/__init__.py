"""Why a job is as it is. Nothing here decides: it asks the code that does."""
