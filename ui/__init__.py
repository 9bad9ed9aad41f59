"""The Gradio workstation. No clinical logic lives here."""
