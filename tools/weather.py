"""An example tool. The weather is fixed example data, not a forecast."""

FOGGY_PLACES = {"sf", "san francisco"}


def get_weather(location: str) -> str:
    """Get the weather in a place. The data is a fixed example."""
    is_foggy = location.partition(",")[0].strip().lower() in FOGGY_PLACES
    return f"{'Foggy, 16' if is_foggy else 'Sunny, 24'} °C in {location} (fixed example data)"
