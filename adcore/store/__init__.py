"""The model store: immutable versions and the pointer to the live one, in a folder or on S3."""
