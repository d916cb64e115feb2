"""Who gets in. The page is as good as a shell, and other users and other sites can reach loopback.

A browser sends its cookies to every port of a host, so any local server that the user visits learns ours. The cookie
therefore opens only the page's empty frame and its script. The user's data travels over one WebSocket, and only once
each side has shown that it has the device's key. The browser keeps that key for one origin, port included, in a form
that no script can read out. So a program that takes over the port after the server has ended learns nothing that it
could use later, and a tab that reconnects tells it nothing.

address     where the server listens, and the origins by which browsers may reach it
devices     the browsers that have signed in, and the links with which they do so
guard       the checks on every request, and the headers of every answer
sign_in     exchanges a link for a cookie and a key
handshake   the proof of the key, in both directions
"""
