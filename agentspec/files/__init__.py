"""The files of a run: messages and attachments in, the record out."""
