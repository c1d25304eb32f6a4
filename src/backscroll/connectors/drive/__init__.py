"""Google Drive: a folder or shared drive, walked once and then followed by its changes."""
