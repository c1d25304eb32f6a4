"""Mattermost: its REST API and its bulk exports."""
