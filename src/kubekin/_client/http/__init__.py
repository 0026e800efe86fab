"""A small HTTP/1.1 client for one server. llhttp, through httptools, reads the answers.

A general client costs a busy operator more CPU than the whole engine does.

Guarantees
- A request is sent at most once, and no redirect is followed.
- A connection is used again only after a whole answer, so none is taken for another's.
- A body that ends before its stated end is a failure, and every failure is an `OSError`.
"""
