"""Talking to language models. Nothing that builds or serves a farm needs one."""
