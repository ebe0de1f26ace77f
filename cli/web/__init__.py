"""`abg web`. The server draws each screen from the typed views, and the page's script only patches it in.

A page is a fixed shell and one WebSocket. The shell holds nothing of any project, and the socket says nothing until it
has a device's token. Foreign text reaches a screen only through `markup.h`, which escapes whatever it did not make.
"""
