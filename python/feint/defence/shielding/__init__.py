"""The parts of `shield`: tracking the states that fit the views, and picking actions on them."""
