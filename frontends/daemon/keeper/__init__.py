"""The keeper: the one process that parents the shells, so that daemons may come and go.

It never looks at what a terminal prints. `strixcore.sessions.keeper_link` is the other end of its
protocol.
"""
