"""The model APIs. Each module has `send`, which makes a request through the provider's SDK, and `read`.

A response is read as plain JSON, because compatible servers follow the SDKs' types only loosely.
"""
