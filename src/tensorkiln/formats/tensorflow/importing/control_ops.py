"""The ops of TensorFlow 1's control flow, and the nodes of our own that stand in for them while it is rebuilt."""

SWITCHES = frozenset({"Switch", "RefSwitch"})
MERGES = frozenset({"Merge", "RefMerge"})
ENTERS = frozenset({"Enter", "RefEnter"})
EXITS = frozenset({"Exit", "RefExit"})
NEXT_ITERATIONS = frozenset({"NextIteration", "RefNextIteration"})
FRAME_OPS = ENTERS | EXITS | NEXT_ITERATIONS

# Nodes that no file holds. The space keeps their names apart from those of ops.
BRANCH = "rebuilt branch"  # takes a predicate; its two blocks see the nodes around them
LOOP = "rebuilt loop"  # takes the initial values; its two blocks, condition and body, see only their parameters
UNWRAP = "unwrap optional"  # takes an optional, and gives its value

# Their attributes.
REFERENCES = "references"  # of a LOOP: the positions of the values that stay references to variables
LIKE = "like"  # of an UNWRAP: an output whose dtype the value has
