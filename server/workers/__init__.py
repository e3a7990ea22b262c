"""Starting, placing and stopping the processes that serve."""
