"""The search for a few gates that together enclose the wanted events.

A gate is made of straight sides, each on one or two channels. The words that these files share:

margin  How far inside a side an event lies; negative outside. An event is kept if all its margins are positive.
price   What it costs to get the whole of one class wrong. The prices express the user's target (`aims`).
stake   One event's part of its class's price: positive for a wanted event and negative for an unwanted one.
loss    A smooth version of the sum of the stakes of the events that are on the wrong side (`kernels`).
fee     What each parameter adds to the loss, so that a side is kept only if it earns its place (`batch`).
"""
