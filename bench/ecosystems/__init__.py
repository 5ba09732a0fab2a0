"""Each ecosystem beside its native tool."""
