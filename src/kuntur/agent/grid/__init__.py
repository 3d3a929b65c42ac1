"""The grid universe: a thread of the owner's runner on the submit host minds each remote job."""
