"""Turns submit files into job ads. Start reading at `submission.Submission`.

Each queue statement (`queue/`) makes a block of jobs. The submit commands and the rules that relate
them (`subjects/`) set the block's attributes, in the order that `table.py` gives.
"""
