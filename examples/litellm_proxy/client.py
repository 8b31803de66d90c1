"""Call the proxy with the ordinary OpenAI client: python client.py [URL]."""

import os
import sys

from openai import OpenAI

url = sys.argv[1] if sys.argv[1:] else "http://127.0.0.1:4000"
chat = OpenAI(base_url=url, api_key=os.environ["LITELLM_MASTER_KEY"]).chat.completions

question = [{"role": "user", "content": "Which is larger, 9.11 or 9.9? Give the number alone."}]
vote = chat.create(model="vote", messages=question)
print(vote.choices[0].message.content, vote.diversekit["tally"])

request = [{"role": "user", "content": "Suggest a name for a bakery."}]
names = chat.create(model="diverse", messages=request, n=3)
print([choice.message.content for choice in names.choices])
