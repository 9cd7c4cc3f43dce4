"""The elastic replica group, which goes on when a node is lost and takes in nodes that arrive.

It uses no ``torch.distributed`` process group between nodes, since a collective on one cannot be given up.
The members send over TCP connections of their own (``mesh``). The protocol has three parts.

**Views** say who is in the job (``views``, ``membership``, ``coordinator``). A view is a numbered list of
members. All members send each other heartbeats. One that finds another dead or silent proposes the next view
to the coordinator, which accepts the first proposal made for the current view. So all members see the same
sequence of views. The coordinator takes no part in training.

**Transactions** make each collective atomic (``transactions``, ``attempt``). An exchange is attempted within
one view, and a member commits it only when all have confirmed that they hold the result. If the view changes
before that, the survivors ask each other whether any has committed. If so, all commit. Otherwise all roll
back, and retry in the new view. So a loss takes effect at once, even in the middle of a step.

**Joins** happen only between two steps (``admission``, ``transfer``). A new node has itself added to the
view, but is not yet on the *roster*: the members that train together. Those learn of the view at different
times, so they agree on the first *gate* (a boundary between two steps) that none of them has passed. There
the whole view becomes the roster, and ranks are renumbered. ``core/views.py`` then has the leader send the
training state to the newcomer.

``group.ElasticGroup`` puts these behind the ``ReplicaGroup`` interface, and is the place to start reading.
"""
