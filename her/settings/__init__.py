"""Every setting, and how layers of them are composed. Nothing here imports torch."""
