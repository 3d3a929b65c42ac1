"""What the manager asks of the scheduler besides events and steps, by subject.

Long work is a generator, which yields wherever the caller may pause and run a step.
"""
