"""What a team is: roles, spaces, layouts and stages. It needs numpy only."""
