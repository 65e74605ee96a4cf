"""From a planned node to the text that a machine or a service is given."""
