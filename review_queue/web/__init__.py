"""The Flask application that joins the features' views, its access rules and its server."""
