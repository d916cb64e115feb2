"""The extensions that come with inspan. They use nothing but `inspan.extension`, as anyone's would."""
