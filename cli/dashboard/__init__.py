"""`abg watch`. Foreign text reaches a widget only as plain `Content`, never as a string, which is markup."""
