def options_of(command, words=()):
    """Each command, such as `export harbor`, with its options."""
    if not hasattr(command, "commands"):
        flags = [flag for parameter in command.params for flag in parameter.opts + parameter.secondary_opts]
        yield " ".join(words), sorted(flag for flag in flags if flag.startswith("-"))
    for word, inner in getattr(command, "commands", {}).items():
        yield from options_of(inner, (*words, word))
