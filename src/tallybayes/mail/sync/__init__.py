"""`mail sync`: learning from an account's folders, and filing its new spam."""
