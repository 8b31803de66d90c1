"""The providers' batch services: half the price, and an answer within a day."""
