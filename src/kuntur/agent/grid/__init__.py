"""The grid universe: a thread of the owner's runner on the submit host follows each remote job."""
