"""Pro suites: long walks with decisions, made adversarial, staged in turns and chosen for variety."""
