"""What the hub and strixd run. All of the core's coroutines are here, and a script needs none."""
