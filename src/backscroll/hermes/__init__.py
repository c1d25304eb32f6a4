"""Hermes Agent: the plugin and skill, their installer, and what each profile can reach."""
