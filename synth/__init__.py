"""The offline builder: the tool graph, the learner and task synthesis."""
