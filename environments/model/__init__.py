"""How an environment behaves: its tools, operations and rules, loaded and ready to answer."""
