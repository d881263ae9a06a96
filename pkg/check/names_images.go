package check

// ImageTags says that a list of images rests on another patch release's tags. It only ever warns.
var ImageTags = optional("image-tags")
