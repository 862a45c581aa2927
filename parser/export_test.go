package parser

var Formats = formats
