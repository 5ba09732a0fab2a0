"""Steps that another machine has signed and pushed, for Replay here.

Nothing in this folder decides that a Step fits. It finds Steps and brings their bytes, each checked
against a Digest that a trusted key has signed. They are then judged as the store's own are.
"""
