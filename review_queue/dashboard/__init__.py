"""The queue's figures, and the lead's page that shows them."""
