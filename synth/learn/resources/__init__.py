"""Learning a service as resources: records with ids, which tools list, get, create, update, delete and link.

Results are normalised first, so that rules are fitted to a few stored columns, and two calls can confirm one.
"""
