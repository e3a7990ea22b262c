"""Plans from people and models: the folder that an author works in, and the models that can stand in for one."""
