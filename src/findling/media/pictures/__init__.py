"""Still pictures: `loading.as_pixels`, `reader.PictureReader`, `writing.save_picture`."""
