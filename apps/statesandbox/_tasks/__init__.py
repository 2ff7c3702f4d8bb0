"""What the Inspect provider and the Harbor environment share: running a benchmark's task.

`settings` is what the operator chooses, and is trusted. `compose` reads what a task asks for,
which is not, into the `schema`. `launcher` makes a sandbox from both.
"""
