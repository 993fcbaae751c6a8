"""The utility's end: stores what gateways publish, and adds it up by feeder."""
