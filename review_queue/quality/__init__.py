"""How well moderators agree, who stands out, and which verdicts are in doubt."""
