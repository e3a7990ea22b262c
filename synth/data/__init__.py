"""Records beyond those that the recordings show: imported from an export, or synthetic."""
